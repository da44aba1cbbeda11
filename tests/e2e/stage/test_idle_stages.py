"""Stages that nobody is using cost the daemon no descriptor."""


def test_more_stages_than_descriptors(lake, mount):
    m, dataset = mount(lake, wrapper=["prlimit", "--nofile=128"]), lake.dataset()
    for number in range(150):
        m.stage(dataset, f"s{number}", {"a.txt": str(number)})
    m.remount().control(dataset, "publish s149")
    assert (m / dataset / "current/a.txt").read_text() == "149"
