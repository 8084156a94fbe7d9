import gc


def find_instances(*kinds):
    """By id. `gc.get_objects` would also hold the tuples that other threads are building, and break those."""
    return {id(thing): thing for thing in gc.get_referrers(*kinds) if type(thing) in kinds}
