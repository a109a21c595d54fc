#!/bin/sh
# Coding clients run this as `hook CLIENT JOB`. `chatd connect` wrote it, and writes it anew.
# Their settings name only this file, so they stay the same when chatd is moved or upgraded.
export XDG_CONFIG_HOME=@CONFIG_HOME@ XDG_STATE_HOME=@STATE_HOME@
sessions=@SESSIONS@
chatd=@CHATD@
[ -x "$chatd" ] || chatd=chatd

has_note() {
    set -- "$sessions"/*/"$PPID".*.note
    [ -e "$1" ]
}

case $2 in
bridge | headers) exec "$chatd" hook "$@" ;;
esac
event=$(cat)
[ "${CHATD_HOOK:-}" != off ] || [ "$2" = approve ] || exit 0

# Most tool calls end here, and a subagent's all do. Python starts only if the keeper has left a
# note, or after a call to chatd. Claude Code reports those by a hook that it does not wait for.
case $2 in
calling | called)
    case $2$event in
    *'"agent_id":'*) exit 0 ;;
    called*session_name*) [ "$1" != claude ] || has_note || exit 0 ;;
    *) has_note || exit 0 ;;
    esac
    ;;
esac

# A client takes a hook's failure for an error, or for a refusal of the prompt. So only a wake,
# which has a status of its own, gets through. Whatever else went wrong is left in a file.
exec 3>&1
said=$(
    exec "$chatd" hook "$1" "$2" "$PPID" 2>&1 >&3 3>&- <<END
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
