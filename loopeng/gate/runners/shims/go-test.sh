#!/bin/sh
# `go test` starts each package's test binary through this script. The binary names the tests that
# pass only when it is verbose, so go-test.awk reads that output, and prints what was asked for.
pipe=$LOOPENG_TESTS binary=$1
export GOFLAGS="$LOOPENG_GOFLAGS"
unset LOOPENG_TESTS LOOPENG_GOFLAGS
shift

verbose= quiet=
case " $* " in
*" -test.bench="* | *" -test.fuzz="* | *" -test.list="*) exec "$binary" "$@" ;;
*" -test.v=true "* | *" -test.v=test2json "* | *" -test.v "*) ;;
*)
    # Since Go 1.20, test2json marks the runner's own lines with a control character.
    quiet=1 verbose=-test.v=true
    grep -q test2json "$binary" && verbose=-test.v=test2json
    ;;
esac

package=$(go list -e -f '{{.ImportPath}}' . 2>/dev/null) || package=$PWD
{
    "$binary" $verbose "$@" 2>&1
    printf '\026exit %s\n' $?
} | LC_ALL=C awk -v pipe="$pipe" -v run=$$ -v package="$package" -v quiet="$quiet" \
    -v mode="$verbose $*" -f "${0%/*}/go-test.awk"
