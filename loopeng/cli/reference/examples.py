"""The examples at the end of each command's help. A test checks that they are valid."""

EXAMPLES = {
    "demo": ["demo", "demo --fleet"],
    "init": ["init", "init --list", "init fix-tests"],
    "doctor": ["doctor", "doctor --fleet fleet.yml --models"],
    "validate": ["validate", "validate fleet.yml nightly.md --at 2027-03-28T00:00Z"],
    "schema": ["schema fleet"],
    "run": ["run fix-tests", "run draft.md --dry-run", "run fix-tests --repo ../shop --level L1"],
    "drill": ["drill fix-tests --faults 50"],
    "eval": ["eval fix-tests --history 20", "eval cheap.md --against costly.md --history 20"],
    "approve": ["approve 8487df55"],
    "reject": ["reject 8487df55 --why 'It hides the cause.'"],
    "cancel": ["cancel 8487df55"],
    "pause": ["pause shop/fix-tests", "pause '*/drop-py39'", "pause --all"],
    "resume": ["resume shop/fix-tests", "resume --all"],
    "trigger": ["trigger shop/fix-tests shop/triage", "trigger 'svc-*/health'"],
    "rollout": ["rollout drop-py39", "rollout drop-py39 --retry svc-mail --resume"],
    "loops": ["loops --json"],
    "runs": ["runs --limit 100"],
    "show": ["show 8487df55 --transcript"],
    "memory": ["memory shop/fix-tests --edit"],
    "inbox": ["inbox"],
    "digest": ["digest --since 3d"],
    "costs": ["costs", "costs --by model --since 7d --csv"],
    "audit": ["audit --limit 200"],
    "workers": ["workers --json"],
    "cordon": ["cordon build-3-9f2c41d0"],
    "uncordon": ["uncordon build-3-9f2c41d0"],
    "promote": ["promote shop/fix-tests L3", "promote shop/format L3 --force --why 'No model.'"],
    "demote": ["demote shop/fix-tests", "demote shop/fix-tests L1 --why 'Frozen for the release.'"],
    "up": ["up --fleet fleet.yml"],
    "migrate": ["migrate"],
    "apply": ["apply fleet.yml", "apply fleet.yml --dry-run"],
    "beat": ["beat"],
    "worker": ["worker --slots 50 --pool gpu"],
    "web": ["web --host 0.0.0.0"],
}


def epilog(command: str) -> str:
    """The examples for `--help`. The backspace stops the lines from being wrapped together."""
    return "\b\nExamples:\n" + "\n".join(f"  loopeng {words}" for words in EXAMPLES[command])
