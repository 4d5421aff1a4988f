# Reads the verbose output of a Go test binary, and writes a record for each test (see records.py).
# With `quiet` it prints only what the binary prints without -v. It exits as the binary did.

BEGIN {
    mark = index(mode, "-test.v=test2json") ? "\026" : ""
    STATUS["PASS"] = "passed"; STATUS["FAIL"] = "failed"; STATUS["SKIP"] = "skipped"
    status = 1
}

function report(result, name, message) {
    printf "%s\n", substr("test\t" run "\t" result "\t" name "\t" message, 1, 4000) > pipe
    fflush(pipe)
}

function hold(test, line) { held[test, ++size[test]] = line }

function parent(test) {
    while (sub(/\/[^\/]*$/, "", test)) if (test in running) return test
    return ""
}

# Without -v, a failed test's log follows its result, and a subtest's is inside its parent's.
function finish(test, result, line,    above, at) {
    report(STATUS[result], package "::" test, result == "FAIL" ? said[test] : "")
    if (result == "FAIL") failed = test
    above = parent(test)
    held[test, 0] = line
    for (at = 0; at <= size[test]; at++) {
        if (quiet && result == "FAIL") {
            if (above == "") print held[test, at]; else hold(above, "    " held[test, at])
        }
        delete held[test, at]
    }
    delete running[test]; delete size[test]; delete said[test]
    current = above
}

match($0, /\026exit [0-9]+$/) {
    printf "%s", substr($0, 1, RSTART - 1)
    status = substr($0, RSTART + 6) + 0
    exit
}

!quiet { print }

{
    line = $0
    if (quiet && mark) gsub(/[\016\017]/, "", line)
}

match(line, mark ? mark : "^=== |--- (PASS|FAIL|SKIP): ") {
    start = RSTART
    own = substr(line, start + length(mark))
    split(own, word, " ")
    result = substr(word[2], 1, 4)
    is_result = word[1] == "---" && (result in STATUS) && (word[3] in running)
    if (mark || is_result || word[1] == "===") {
        if (quiet && substr(line, 1, start - 1) ~ /[^ ]/) printf "%s", substr(line, 1, start - 1)
        sub(/^ +/, "", own)
        if (is_result) finish(word[3], result, own)
        else if (word[1] == "===") current = word[3]
        else if (quiet) print own
        if (word[2] == "RUN") { running[current]; has_begun = 1 }
        next
    }
}

{
    is_log = (current in running) && line ~ /^    /
    if (quiet && is_log) hold(current, line); else if (quiet) print line
    if ((current in running) && line ~ /[^ ]/) {
        sub(/^ +/, "", line)
        said[current] = said[current] line "\v"
        if (length(said[current]) > 600) said[current] = substr(said[current], length(said[current]) - 599)
    }
    if (line ~ /^(panic|fatal error): / && crash == "") crash = line
}

END {
    why = crash == "" ? "the test binary exited with " status : crash
    if (status) for (test in running) report("failed", package "::" test, why)
    if (status && crash != "" && failed != "") report("failed", package "::" failed, crash)
    if (status && !has_begun) report("uncollected", package, why)
    exit status
}
