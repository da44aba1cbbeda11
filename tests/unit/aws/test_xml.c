#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lakemount/aws/xml.h"

static struct lm_xml *parse(const char *text)
{
    g_autoptr(GString) bytes = g_string_new(text);
    return lm_xml_parse(bytes);
}

static void builds_a_tree(void **state G_GNUC_UNUSED)
{
    LM_SCOPED_XML struct lm_xml *root =
        parse("  \n<?xml version=\"1.0\"?><s:R xmlns:s=\"x\"><A><B> a&amp;&#34;é "
              "</B></A><E/><A>2</A></s:R>");
    assert_true(lm_xml_is(root, "R"));
    assert_string_equal(lm_xml_text(lm_xml_child(root, "A"), "B"), " a&\"é ");
    assert_null(lm_xml_text(root, "E"));
    assert_null(lm_xml_text(lm_xml_child(root, "B"), "A"));
    assert_string_equal(root->child->next->next->text->str, "2");
}

static void refuses_what_s3_never_sends(void **state G_GNUC_UNUSED)
{
    assert_null(parse(""));
    assert_null(parse("<R><A>cut sho"));
    assert_null(parse("{\"json\": 1}"));
    assert_null(parse("<!DOCTYPE R [<!ENTITY e \"x\">]><R>&e;</R>"));
    g_autoptr(GString) deep = g_string_new("<a/>");
    for (int depth = 1; depth <= 17; depth++) {
        LM_SCOPED_XML struct lm_xml *root = lm_xml_parse(deep);
        assert_int_equal(root != NULL, depth <= 16);
        g_string_append(g_string_prepend(deep, "<a>"), "</a>");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(builds_a_tree),
        cmocka_unit_test(refuses_what_s3_never_sends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
