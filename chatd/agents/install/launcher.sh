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

leave_in_inbox() {
    for inbox in "$sessions"/*/"$PPID".*.inbox; do
        keeper=${inbox%.inbox}
        kill -0 "${keeper##*.}" && printf '%s\n' "$event" >"$inbox/$$" && is_left=yes
    done 2>/dev/null
    [ "$is_left" ]
}
is_left=

has_lost_keeper() {
    for inbox in "$sessions"/*/"$PPID".*.inbox; do
        keeper=${inbox%.inbox}
        [ -d "$inbox" ] && ! kill -0 "${keeper##*.}" && return
    done 2>/dev/null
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
[ "${CHATD_HOOK:-}" != off ] || [ "$2" = approve ] || exit 0

case $2$event in
call*'"agent_id":'*) ! is_of_subagent || has_note -s || exit 0 ;;
esac

# Most events end here. After a tool call, Python starts only if the keeper has left a note, or died.
case $2$event in
caption*'chatd: new chat messages for'* | caption*'chatd: you have'*)
    show_caption
    exit 0
    ;;
caption* | request*'"prompt":""'*) exit 0 ;;
called*session_name* | called*--session*) has_note -e || ! leave_in_inbox || exit 0 ;;
call*) has_note -e || has_lost_keeper || exit 0 ;;
esac

# A client takes a hook's failure for an error, or for a refusal of the prompt. So only a wake,
# which has a status of its own, gets through. Whatever else went wrong is left in a file.
exec 3>&1
said=$(
    run_chatd "$1" "$2" "$PPID" 2>&1 >&3 3>&- <<END
$event
END
)
case $? in
0) ;;
75)
    printf '%s\n' "$said" >&2
    exit 2
    ;;
*) (umask 077 && printf '%s\n' "$said" >"$sessions/last-failure") 2>/dev/null ;;
esac
exit 0
