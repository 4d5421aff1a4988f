#!/bin/sh
# cargo starts each binary through this script, and rustdoc through a link to it. It asks Rust's
# test harness for a log, which names each test even with --quiet, and which tests do not print to.
pipe=$LOOPENG_TESTS
if [ "${0##*/}" = rustdoc ]; then
    set -- rustdoc "$@"
    target=doc option=--test-args=--logfile=/dev/fd/9
    case " $* " in *" --test "*) ;; *) pipe= ;; esac
else
    target=${1##*/} option=--logfile=/dev/fd/9
    target=${target%-*}
    # Other binaries, such as those of `cargo run`, and other harnesses would refuse the option.
    case $1 in */deps/*-* | */examples/*-*) ;; *) pipe= ;; esac
    [ -n "$pipe" ] && grep -q RUST_TEST_NOCAPTURE "$1" && grep -q 'Write logs to the spec' "$1" || pipe=
fi
case " $* " in *--logfile* | *" --list "* | *" --bench "* | *" -- "*) pipe= ;; esac
[ -n "$pipe" ] && [ -z "$NEXTEST$PYTEST_CURRENT_TEST" ] || exec "$@"
unset LOOPENG_TESTS CARGO_MAKEFLAGS # the second names descriptors that this script may reuse

hide_warning() {
    while IFS= read -r line || [ -n "$line" ]; do
        [ "$line" = 'warning: `--logfile` is deprecated' ] || printf '%s\n' "$line"
        [ "$target" = doc ] || exec cat # a test binary warns once, and may print much
    done
}

# It stops at the status and not at the end, since a test may leave a process that has the log open.
forward() {
    while IFS= read -r line; do
        case $line in "loopeng exit "*) return "${line##* }" ;; esac
        printf 'cargo\t%s\t%s::%s\t%s\n' $$ "$CARGO_PKG_NAME" "$target" "$line" >&7
    done
    return 1
}

exec 8>&1
{
    { "$@" "$option" 2>&1 >&8 8>&-; printf '\nloopeng exit %s\n' $? >&9; } |
        { exec 7<&0; hide_warning <&7 >&2 8>&- 9>&- & }
} 9>&1 | forward 7>"$pipe"
status=$?
[ "$status" -le 128 ] || kill "-$((status - 128))" $$ 2>/dev/null
exit "$status"
