#!/bin/sh
# Is first on the PATH under the name of a program, and starts the real one with the reporter.
# A check that sets PYTHONPATH, NODE_OPTIONS or GOFLAGS itself would otherwise lose the reporter.
program=${0##*/} folder=${0%/*}
shims=${folder%/*/*}

# Without this, a version manager that searches the PATH would start this script again.
rest=:$PATH:
while [ "${rest#*":$folder:"}" != "$rest" ]; do
    rest=${rest%%":$folder:"*}:${rest#*":$folder:"}
done
rest=${rest#:}
PATH=${rest%:}

[ -n "$LOOPENG_TESTS" ] && [ -z "$PYTEST_CURRENT_TEST" ] || exec "$program" "$@"

case $program in
python*)
    PYTHONPATH=${PYTHONPATH#"$shims/python"}
    PYTHONPATH=${PYTHONPATH#:}
    export PYTHONPATH="$shims/python${PYTHONPATH:+:$PYTHONPATH}"
    ;;
node)
    option="--require \"$shims/node_modules/node.cjs\""
    own="${NODE_OPTIONS%%"$option"*}"
    [ "$own" = "$NODE_OPTIONS" ] || own=$own${NODE_OPTIONS#*"$option"}
    case "$own $* " in
    *-permission\ *) export NODE_OPTIONS="$own" ;; # Node could not read the reporter
    *) export NODE_OPTIONS="$option${own:+ ${own# }}" LOOPENG_WRAPPED=1 ;;
    esac
    ;;
go)
    if [ "$1" = test ] || [ "$1 $3" = "-C test" ]; then
        { read -r flags; read -r system; read -r target; read -r host; } <<END
$(go env GOFLAGS GOOS GOARCH GOHOSTARCH 2>/dev/null)
END
        # Flags that come later win. A cached result would have no names, hence -count.
        if [ "$system $target" = "linux $host" ] && command -v awk >/dev/null; then
            export LOOPENG_GOFLAGS="$flags" GOFLAGS="-exec=go-test.sh -count=1 $flags"
            PATH=$PATH:$shims
        fi
    fi
    ;;
esac
exec "$program" "$@"
