# Bash completion for lakemount(1).

# Offer those of the words that start with $2, each after the prefix $1.
_lakemount_offer() {
    local prefix=$1 typed=$2 word
    shift 2
    for word; do
        [[ $word != "$typed"* ]] || COMPREPLY+=("$prefix$word")
    done
    if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *= ]]; then
        compopt -o nospace 2>/dev/null
    fi
    return 0
}

_lakemount_mount_points() {
    local points
    mapfile -t points < <(findmnt --list --noheadings --types fuse.lakemount --output TARGET)
    _lakemount_offer '' "$1" "${points[@]}"
}

# Where nothing is offered, readline completes file names.
_lakemount() {
    local current=$2 previous=$3 command=${COMP_WORDS[1]} flags=()
    COMPREPLY=()

    if ((COMP_CWORD == 1)); then
        _lakemount_offer '' "$current" \
            mount unmount publish restore ls log cat diff verify run lineage status export \
            expire gc compact drop rename set unset --help --version
        return 0
    fi
    if [[ $previous == -o || ($current == *,* && $COMP_LINE == *' -o '*) ]]; then
        _lakemount_offer "${current%"${current##*,}"}" "${current##*,}" \
            endpoint= region= profile= anonymous catalog= warehouse= config= datasets= ro \
            refresh= state_dir= cache_dir= cache_size= memory= timeout= deletes=raw size=object \
            allow_path= schema=strict rows_max= \
            hide_snapshots writers= log= log_level= uid= gid= umask= allow_other
        return 0
    fi

    case $command in
    unmount) flags=(--lazy) ;;
    publish) flags=(--json --check) ;;
    ls | status | restore | expire | gc | compact | rename | set | unset) flags=(--json) ;;
    drop) flags=(--json --yes) ;;
    log) flags=(--json --limit --since --moves) ;;
    cat) flags=(--format --columns --limit --no-header) ;;
    diff) flags=(--json --quiet --rows --key --no-key --stat) ;;
    verify) flags=(--json --deep) ;;
    run) flags=(--json --record --replay --tag --mount) ;;
    lineage) flags=(--json --dot) ;;
    export) flags=(--json --published) ;;
    *) flags=(--foreground -o) ;;
    esac

    if [[ $current == -* ]]; then
        _lakemount_offer '' "$current" "${flags[@]}" --help
    elif [[ $COMP_CWORD == 2 && $command =~ ^(unmount|ls|status|export)$ ]]; then
        _lakemount_mount_points "$current"
    elif [[ $command == cat && $previous == --format ]]; then
        _lakemount_offer '' "$current" csv tsv jsonl excel
    elif [[ $command == run && $previous == -- ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    elif [[ $command == publish && $previous == = ]]; then
        # Bash has split KEY=VALUE into three words.
        case ${COMP_WORDS[COMP_CWORD - 2]} in
        mode) _lakemount_offer '' "$current" replace append update partitions ;;
        kind) _lakemount_offer '' "$current" table files ;;
        esac
    elif [[ $command == publish ]] && ((COMP_CWORD > 3)); then
        _lakemount_offer '' "$current" mode= files= expect= branch= message= code= input= kind= \
            partition= force=yes empty=yes evolve=yes breaking=yes convert=yes deep=yes remove= \
            if-changed=yes create=no
    elif ((COMP_CWORD > 2)) && [[ $previous != = ]]; then
        case $command in
        expire) _lakemount_offer '' "$current" keep= older-than= force=yes dry-run=yes ;;
        gc) _lakemount_offer '' "$current" older-than= force=yes dry-run=yes ;;
        compact) _lakemount_offer '' "$current" path= branch= dry-run=yes ;;
        drop) _lakemount_offer '' "$current" purge=yes dry-run=yes ;;
        esac
    fi
    return 0
}

complete -o default -F _lakemount lakemount
