"""Compares the prompt slots and tools of two definitions."""

from wakeline_journal.records import Definition


def changes(old: Definition, new: Definition) -> dict[str, str]:
    """How each surface differs, in the order of a request: tools, then the prompt."""
    if (old.prompt, old.tools) == (new.prompt, new.tools):
        return {}
    before, after = ({s.name: s.hash for s in each.surfaces} for each in (old, new))
    found = {name: "removed" for name in before if name not in after}
    for name, digest in after.items():
        if before.get(name) != digest:
            found[name] = "changed" if name in before else "added"
    kept = [name for name in before if name in after], [name for name in after if name in before]
    found |= {now: "changed" for was, now in zip(*kept, strict=True) if was != now}  # reordered
    return dict(sorted(found.items(), key=lambda item: not item[0].startswith("tool:")))
