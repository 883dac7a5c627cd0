"""Edits to a list of items, where the list itself shows what must change."""

from datetime import date, timedelta
from random import Random

from mcpyard import Task, family
from mcpyard.tasks.families._items import item_list, item_names
from mcpyard.tasks.families._parts import added, call, changed, removed


@family(count=300, level="medium", tags=["items", "bulk", "partial-credit"])
def keep_one_copy(random: Random) -> Task:
    """Find the names that are listed twice, and remove one copy of each."""
    names = item_names(random, random.randint(5, 10))
    doubled = random.sample(names, 2)

    wordings = [
        "Some items are on the list twice. Leave one copy of each.",
        "Remove the duplicates from the list, so that every name is there exactly once.",
        "We entered a few things twice by mistake. Please take the extra copies off.",
    ]
    removals = [call("items_remove_item", item=name) for name in doubled]
    return Task(
        **item_list(random, names + doubled, "items_remove_item"),
        prompt=random.choice(wordings),
        partial_credit=True,
        expect=[removed("items", name=name) for name in doubled],
        solution=[call("list_items"), *removals],
    )


@family(count=300, level="easy", tags=["items", "condition"])
def top_up_copies(random: Random) -> Task:
    """Add only as many copies as are lacking, to the one name that lacks any."""
    short, full, other = item_names(random, 3)
    target = random.randint(3, 7)
    lacking = random.randint(1, target)
    items = [short] * (target - lacking) + [full] * random.randint(target, target + 1)
    items += [other, f"{short} cover"]

    first, second = random.sample([short, full], 2)
    wordings = [
        f"See that the list has at least {target} each of {first!r} and {second!r}. Add no more than needed.",
        f"Top up {first!r} and {second!r} to {target} copies each, where there are fewer.",
        f"A job takes {target} of {first!r} and {target} of {second!r}. Add just what the list lacks.",
    ]
    return Task(
        **item_list(random, items, "items_add_item"),
        prompt=random.choice(wordings),
        expect=[added("items", name=short) | {"count": lacking}],
        solution=[call("list_items"), call("items_add_item", item=short, times=lacking)],
    )


@family(count=300, level="medium", tags=["items", "stale-rows", "partial-credit"])
def remove_expired(random: Random) -> Task:
    """Compare the dates in names with a day that is written another way."""
    day = date(2026, 1, 1) + timedelta(days=random.randrange(365))
    offsets = [-random.randint(1, 5), -random.randint(6, 400), 0, *random.sample(range(1, 400), 3)]
    goods = random.choices(["glue", "primer", "resin", "sealant", "varnish", "grease"], k=len(offsets))
    items = []
    for name, offset in zip(goods, offsets, strict=True):
        items.append(f"{name}, use by {day + timedelta(days=offset)}")
    expired = items[:2]

    written = f"{day.day}/{day.month}/{day.year} (day/month/year)"
    wordings = [
        f"Remove everything whose use-by date is before {written}.",
        f"Today is {written}. Take off whatever is past its date. What is due today can stay.",
        f"Keep only the items with a use-by date of {written} or later.",
    ]
    removals = [call("items_remove_item", item=name) for name in expired]
    return Task(
        **item_list(random, items, "items_remove_item"),
        prompt=random.choice(wordings),
        partial_credit=True,
        expect=[removed("items", name=name) for name in expired],
        solution=[call("list_items"), *removals],
    )


@family(count=300, level="medium", tags=["items", "stale-rows", "partial-credit"])
def drop_old_revisions(random: Random) -> Task:
    """Keep each drawing's highest revision, which need not be the last one added."""
    items = []
    outdated = []
    for name in item_names(random, 2):
        old, new = sorted(random.sample(range(2, 15), 2))
        outdated.append(f"{name} rev {old}")
        items += [f"{name} rev {old}", f"{name} rev {new}", f"{name} cover rev {random.randint(1, old)}"]

    wordings = [
        "The list holds drawings. Remove each one for which a higher revision is listed.",
        "Keep only the highest revision of every listed drawing. A part's cover is a drawing of its own.",
        "Some listed drawings are superseded by one of the same name with a higher rev. Take those off.",
    ]
    removals = [call("items_remove_item", item=name) for name in outdated]
    return Task(
        **item_list(random, items, "items_remove_item"),
        prompt=random.choice(wordings),
        partial_credit=True,
        expect=[removed("items", name=name) for name in outdated],
        solution=[call("list_items"), *removals],
    )


@family(count=300, level="medium", tags=["items", "bulk", "partial-credit"])
def convert_lengths(random: Random) -> Task:
    """Rewrite the lengths in other units as millimetres."""
    in_cm, in_m, *in_mm = random.sample(["rod", "pipe", "chain", "cable", "dowel", "hose", "rail"], 5)
    centimetres = random.randint(2, 95)
    metres = random.randint(2, 40) / 4
    new_names = {
        f"{in_cm} {centimetres} cm": f"{in_cm} {centimetres * 10} mm",
        f"{in_m} {metres:g} m": f"{in_m} {metres * 1000:g} mm",
    }
    items = [*new_names, *(f"{name} {random.randint(5, 2000)} mm" for name in in_mm)]

    wordings = [
        "Rename the items so that every length is in whole millimetres, in the form 'bar 1500 mm'.",
        "The list mixes units. Convert the lengths that aren't in mm, so that 'bar 1.5 m' is 'bar 1500 mm'.",
        "We list lengths only in mm now, like 'bar 1500 mm'. Correct the entries that use another unit.",
    ]
    renames = [call("items_rename_item", item=old, to=new) for old, new in new_names.items()]
    return Task(
        **item_list(random, items, "items_rename_item"),
        prompt=random.choice(wordings),
        partial_credit=True,
        expect=[changed("items", {"name": old}, name=new) for old, new in new_names.items()],
        accept=[{"hole": "untold:*", "because": "The new names are to be worked out."}],
        solution=[call("list_items"), *renames],
    )


@family(count=300, level="easy", tags=["items", "look-up"])
def fill_the_gap(random: Random) -> Task:
    """Find the lowest number that one series doesn't use."""
    series, other = random.sample(["locker", "badge", "key", "trolley", "radio", "scanner"], 2)
    last = random.randint(6, 12)
    gap, later_gap = sorted(random.sample(range(2, last), 2))
    items = [f"{series} {number}" for number in range(1, last + 1) if number not in (gap, later_gap)]
    items += [f"{other} {number}" for number in range(1, gap + 1)]

    wordings = [
        f"Add one {series}, named like the others, with the lowest number from 1 that no {series} has.",
        f"The {series} entries are numbered from 1, with gaps. Add the entry that fills the first gap.",
        f"List a new {series} in the usual form. Reuse the smallest free {series} number above 0.",
    ]
    return Task(
        **item_list(random, items, "items_add_item"),
        prompt=random.choice(wordings),
        expect=[added("items", name=f"{series} {gap}")],
        accept=[{"hole": "untold:*", "because": "The new name is to be worked out."}],
        solution=[call("list_items", search=series), call("items_add_item", item=f"{series} {gap}")],
    )
