"""`python -m cairn_bringup.settings_page > docs/settings.md` writes the reference from the classes."""

import dataclasses

from cairn_bringup.config import STAGES

_INTRODUCTION = """\
# Settings

One set of defaults serves every flight that Cairn has been measured on. To change a setting, use
`--set tracking.corners=200`, or a file for `--config` or `config:=`; `--set` wins. Each is also a ROS
parameter of its stage's node. A scan remembers its settings, and finishing uses them.

Both take several files with commas between them, later ones winning, and a bare name is the shipped profile
`config/NAME.yaml`: `config:=mavros,camera_ros,mine.yaml`.

```yaml
tracking:
  corners: 200
```

| Setting | Default | Range | Meaning |
|---|---|---|---|
"""


def settings_page() -> str:
    rows = []
    for stage, kind in STAGES.items():
        for field in dataclasses.fields(kind):
            within = "{} to {}".format(*field.metadata["within"]) if field.metadata["within"] else ""
            why = field.metadata["why"].rstrip(".")
            rows.append(f"| `{stage}.{field.name}` | {field.default} | {within} | {why} |\n")
    return _INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    print(settings_page(), end="")
