"""The files of the demo's repository, and the script that its model follows."""

from loopeng.cli.demo.scripted import Answer, Request, tool

FILES = {
    ".loopeng/loops/slug.md": """\
---
level: L2
maker: {command: sh make-slug.sh}
gate:
  slug: sh check-slug.sh
attempts: 5
---
Write a URL slug for "Guida Introduttiva a PyTorch" to slug.txt.
""",
    "check-slug.sh": """\
# The gate: prints the first rule that the slug breaks.
slug=$(cat slug.txt) || exit 1
case $slug in
  *[[:upper:]]*) echo "the slug must be lower case" ;;
  *" "*) echo "the slug must have no spaces" ;;
  *) [ ${#slug} -le 20 ] && exit 0; echo "the slug is too long (${#slug} > 20)" ;;
esac
exit 1
""",
    "make-slug.sh": """\
# A scripted maker. It keeps nothing between attempts, and reads only the rejections in its prompt.
case $(cat) in
  *"too long"*) slug="guida-pytorch" ;;
  *"no spaces"*) slug="guida-introduttiva-a-pytorch-per-tutti" ;;
  *"lower case"*) slug="guida introduttiva a pytorch" ;;
  *) slug="Guida Introduttiva a PyTorch" ;;
esac
echo "$slug" > slug.txt
echo "$slug"
""",
    ".loopeng/loops/fix-tests.md": """\
---
level: L2
only_if: {fails: tests}
maker: {model: scripted}
gate:
  tests: '"$PYTHON" -m unittest -q'
allow: {paths: [prices.py], max_lines: 10}
budget: {run: 0.10}
---
Make the failing tests pass.
""",
    "prices.py": """\
def discounted(cents, percent):
    return cents - percent
""",
    "test_prices.py": """\
import unittest

from prices import discounted


class Discounts(unittest.TestCase):
    def test_a_discount_is_a_share_of_the_price(self):
        self.assertEqual(discounted(2000, 25), 1500)
""",
}


def fix_prices(request: Request) -> Answer:
    """Returns the next step: run the tests, edit the function, run them again, then report."""
    turns = [
        tool("bash", command='"$PYTHON" -m unittest -q; cat prices.py'),
        tool("edit", path="prices.py", old="- percent", new="- cents * percent // 100"),
        tool("bash", command='"$PYTHON" -m unittest -q'),
        {"content": "discounted() took off cents, where it should take off a percentage."},
    ]
    return turns[sum(message["role"] == "assistant" for message in request["messages"])]
