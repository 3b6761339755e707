"""How a worker's queue says that it is evicting others for a Workload.

Kueue has no condition or reason for that, only a sentence in the message of QuotaReserved. Released hubs, as a
worker's queue and as its manager, use a sentence too. So both are part of the protocol, and cannot be reworded.
"""

AWAITS_VICTIMS = "It needs quota or room that stopping workloads still hold"
_KUEUES = "Pending the preemption of"


def says_preempting(message: str) -> bool:
    return message.startswith(AWAITS_VICTIMS) or _KUEUES in message
