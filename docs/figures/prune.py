"""Draw the README's figure, by running its example."""

import re
from pathlib import Path

HERE = Path(__file__).parent
names: dict = {}
for block in re.findall(r"```python\n(.*?)```", (HERE / "../../README.md").read_text(), re.DOTALL):
    exec(block, names)
names["small"].plot().savefig(HERE / "prune.png", dpi=90)
