"""Reference material: each command's examples, and the schemas of the two files."""
