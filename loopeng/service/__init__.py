"""The use cases, which the command line, the queue and the web server call.

operator     what people ask for: approve, reject, cancel, pause, promote, inbox, digest, doctor
background   the jobs that every worker repeats
runs         a run, from its claim to its finish
changes      a change, from its delivery until it is merged or dropped
triggers     schedules, events and items, which queue runs
monitoring   health signals, the fleet's status, and notices

A package imports only those below it.
"""
