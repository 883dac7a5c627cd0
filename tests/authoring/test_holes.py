"""A hole's fix, and accepting a hole."""

from checked_tasks import ADD_TWO, ITEMS, checked, holes


async def test_a_hole_comes_with_the_expectation_that_closes_it_or_can_be_accepted():
    weak = f'{ITEMS}{ADD_TWO}[[expect]]\nadded = "items"\nrow.name = "bolt"\n'
    hole = (await holes(weak + '[[expect]]\nadded = "items"'))["argument:2.item"]
    assert hole.where == ("expect", 1)
    assert not await holes(weak + hole.expectation)
    report = await checked(
        weak + '[[expect]]\nadded = "items"\n[[accept]]\nhole = "argument:*"\nbecause = "any"'
    )
    assert ([left.name for left in report.holes], report.accepted) == (["extra:items_rename_item"], [hole])
