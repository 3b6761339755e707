"""A state of Kueue's between two of its decisions."""

from dataclasses import dataclass, replace

from tests.differential.sides import Observed


@dataclass(frozen=True)
class Situation:
    seen: dict
    preemptors: frozenset
    """Those that have evicted others, and are still pending."""
    admitted: tuple = ()
    """In the present move."""

    @property
    def pending(self):
        return {name for name, workload in self.seen.items() if not workload.assignments}

    @property
    def stopping(self):
        return {name for name, workload in self.seen.items() if workload.preempted}

    def on(self, move):
        """Once the test has made its write, and before anything is decided."""
        if move.verb == "finish":
            return self.without({move.subject})
        name = move.subject.name if move.verb == "submit" else move.subject
        return replace(self, seen=self.seen | {name: Observed(move.after[name].uid)})

    def deciders(self, final):
        """The pending workloads that are yet to be admitted, or to preempt, on the way to `final`."""
        preemptors = {final[name].preemptor for name in final.keys() - self.stopping if final[name].preempted}
        return {name for name in self.pending if final[name].assignments or final[name].uid in preemptors}

    def leads_to(self, decision, final):
        if decision is None:
            return False
        if decision.assignments:
            return decision.assignments == final[decision.name].assignments
        victims = decision.victims - {victim for victim in decision.victims if victim[0] in self.stopping}
        uid = final[decision.name].uid
        return victims and all(
            self.seen[name].assignments and (final[name].preempted, final[name].preemptor) == (why, uid)
            for name, why in victims
        )

    def after(self, decision, final):
        name = decision.name
        if decision.assignments:
            seen = self.seen | {name: final[name]._replace(preempted=None)}
            return Situation(seen, self.preemptors - {name}, (*self.admitted, name))
        victims = {victim: final[victim] for victim, _ in decision.victims}
        return replace(self, seen=self.seen | victims, preemptors=self.preemptors | {name})

    def without(self, names):
        return replace(self, seen={name: workload for name, workload in self.seen.items() if name not in names})

    def counting_on(self, gone):
        """As if the other victims had not been evicted."""
        running = {name: self.seen[name]._replace(preempted=None) for name in self.stopping - set(gone)}
        return replace(self, seen=self.seen | running)
