"""A step in words, for whoever has to find out why the two sides differ."""

from tests.differential.worlds import Arrival, name_of


def story(step):
    world = step.world
    lines = [f"World {world.seed}, step {step.number}", *map(_node, [*world.cohorts, *world.queues])]
    for name in sorted(step.kueue.before.keys() | step.kueue.after.keys()):
        lines.append(f"  {_arrival(world.arrivals[name])}: {_state(step.kueue.before.get(name))}")
    for side, course in (("Kueue", step.kueue), ("The hub", step.hub)):
        lines.append(f"{side}:")
        for before, (verb, subject, after) in zip(course.states, course.moves, strict=False):
            changes = [f"{name} {_state(now)}" for name, now in sorted(after.items()) if now != before.get(name)]
            lines.append(f"  {verb} {subject.name if isinstance(subject, Arrival) else subject}: {'; '.join(changes)}")
    return "\n".join(lines).replace(f"{world.name}-", "")


def _node(manifest):
    spec = manifest["spec"]
    quotas = [
        f"{flavor['name']}({', '.join(map(_quota, flavor['resources']))})"
        for group in spec.get("resourceGroups", ())
        for flavor in group["flavors"]
    ]
    rules = [spec.get("queueingStrategy"), *spec.get("preemption", {}).values()]
    rules += spec.get("flavorFungibility", {}).values()
    place = f"{name_of(manifest)} in {spec.get('cohortName') or spec.get('parentName')}"
    return f"  {place}, weight {spec['fairSharing']['weight']}: {' '.join(map(str, filter(None, [*quotas, *rules])))}"


def _quota(entry):
    limits = (
        f" {word} {entry[key]}"
        for word, key in (("borrows", "borrowingLimit"), ("lends", "lendingLimit"))
        if key in entry
    )
    return f"{entry['name']} {entry['nominalQuota']}{''.join(limits)}"


def _arrival(arrival):
    pod_sets = (
        f"{each.count}{f' (or {each.min_count})' * bool(each.min_count)} x "
        + " ".join(f"{resource} {amount}" for resource, amount in each.requests.items())
        + f" on {each.pool}" * bool(each.pool)
        for each in arrival.pod_sets
    )
    return f"{arrival.name} in {arrival.queue}, priority {arrival.priority}, {' + '.join(pod_sets)}"


def _state(seen):
    if seen is None:
        return "arrives"
    if seen.preempted:
        return f"preempted ({seen.preempted})"
    if not seen.assignments:
        return "pending"
    given = (
        f"{count} x {'/'.join(dict.fromkeys(flavor for _, flavor in flavors))}" for count, flavors in seen.assignments
    )
    return f"admitted to {' + '.join(given)} at {seen.reserved_at:%M:%S}"
