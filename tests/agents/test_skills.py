from tests.support.repos import FIX

SKILL = "---\nname: style\ndescription: How we write.\n---\nPrefer short words.\n"
ECHO = f"cat; {FIX}"


def test_a_skill_goes_in_the_prompt_whole_and_its_version_is_recorded(loopeng, repo):
    files = {".agents/skills/style/SKILL.md": SKILL, ".agents/skills/other/SKILL.md": "Unasked."}
    repo.add_loop(maker=ECHO, level="L1", skills="style", files=files)
    repo.write({".agents/skills/style/SKILL.md": "Not committed."})
    first = loopeng.run(expect="reported")
    assert SKILL in first["report"]
    assert "Unasked" not in first["report"]
    version = repo.tip("HEAD:.agents/skills/style")
    assert first["skills"] == [
        {"name": "style", "folder": ".agents/skills/style", "version": version}
    ]
    repo.commit({".agents/skills/style/SKILL.md": SKILL, ".agents/skills/style/words.txt": "a"})
    assert loopeng.run(expect="reported")["skills"][0]["version"] != version


def test_a_skill_may_be_behind_a_link_and_be_saved_on_windows(loopeng, repo):
    repo.write({"skills/style/SKILL.md": "\ufeff" + SKILL.replace("\n", "\r\n"), ".claude/x": ""})
    (repo.path / ".claude/skills").symlink_to("../skills")
    repo.add_loop(maker=ECHO, level="L1", skills=["style"])
    assert f"skills/style/)\n\n{SKILL}" in loopeng.run(expect="reported")["report"]


def test_a_missing_skill_blocks_and_names_the_nearest(loopeng, repo):
    repo.add_loop(skills=["styel"], files={".loopeng/skills/style/SKILL.md": SKILL})
    assert "the nearest is 'style'" in loopeng.run(expect="blocked")["reason"]
