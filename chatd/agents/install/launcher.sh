#!/bin/sh
# Coding clients run this as `hook CLIENT JOB`. `chatd connect` wrote it, and writes it anew.
# Their settings name only this file, so they stay the same when chatd is moved or upgraded.
export XDG_CONFIG_HOME=@CONFIG_HOME@ XDG_STATE_HOME=@STATE_HOME@
sessions=@SESSIONS@
chatd=@CHATD@
[ -x "$chatd" ] || chatd=chatd

# The keeper's files are described in chatd/agents/paths.py.
has_note() {
    for note in "$sessions"/*/"$PPID".*.note; do
        test "$1" "$note" && return
    done
}

# Runs a command for each of the client's keepers, living or not, and succeeds if any run does.
for_any_keeper() {
    status=1
    for inbox in "$sessions"/*/"$PPID".*.inbox; do
        keeper=${inbox%.inbox}
        [ -d "$inbox" ] && "$1" && status=0
    done 2>/dev/null
    return $status
}
# shellcheck disable=SC2317
{
    is_alive() { kill -0 "${keeper##*.}"; }
    is_lost() { ! is_alive; }
    takes_event() { is_alive && printf '%s\n' "$event" >"$inbox/$$"; }
}

# The key comes before the tool's input, which may hold any. Shells are slow to search a long text.
is_of_subagent() {
    case $(printf %.4096s "$event") in
    *'"agent_id":'*'"tool_input":'*) ;;
    *) return 1 ;;
    esac
}

# A project's variables are meant for its own Python.
run_chatd() {
    set -f
    for word in $(export -p); do
        case ${word%%=*} in
        *[!A-Z0-9_]* | PYTHONUSERBASE) ;;
        PYTHON* | __PYVENV_LAUNCHER__) unset "${word%%=*}" ;;
        esac
    done
    exec "$chatd" hook "$@"
}

show_caption() {
    for caption in "$sessions"/*/"$PPID".*.caption; do
        read -r line <"$caption" && printf '%s\n' "$line" && return
    done 2>/dev/null
}

[ "$2" != bridge ] || run_chatd "$@"
event=$(cat)

# A keeper learns of every call from its inbox.
is_left=
[ "$2" != called ] || ! for_any_keeper takes_event || is_left=yes

case $2$event in
call*'"agent_id":'*) ! is_of_subagent || has_note -s || exit 0 ;;
esac

# Most events end here. After a tool call, Python starts only if the keeper has left a note, or died.
case $2$event in
caption*'chatd: new chat messages for'* | caption*'chatd: you have'*)
    show_caption
    exit 0
    ;;
caption*) ! for_any_keeper is_alive || exit 0 ;;
request*'"prompt":""'*) exit 0 ;;
called*session_name* | called*--session*) has_note -e || [ -z "$is_left" ] || exit 0 ;;
call*) has_note -e || for_any_keeper is_lost || exit 0 ;;
esac

# A client takes a hook's failure for an error, or for a refusal of the prompt. So only a wake,
# which has a status of its own, gets through. Whatever else went wrong is left for the doctor.
failure=$sessions/$1.$2.failure
exec 3>&1
said=$(
    run_chatd "$1" "$2" "$PPID" $$ 2>&1 >&3 3>&- <<END
$event
END
)
status=$?
case $status in
0 | 75) [ ! -s "$failure" ] || true >"$failure" ;;
*) (umask 077 && mkdir -p "$sessions"; printf '%s\n' "${said:-status $status}" >"$failure") ;;
esac 2>/dev/null
[ $status = 75 ] || exit 0
printf '%s\n' "$said" >&2
exit 2
