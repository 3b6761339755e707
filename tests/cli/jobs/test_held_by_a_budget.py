from hub.api import keys
from hub.api.resources import LOCAL_QUEUES
from tests.support.waiting import eventually


def test_run_says_what_a_held_job_waits_for_and_goes_on_once_the_budget_is_raised(team, ada, manager, start):
    def set_budget(text):
        manager.patch(LOCAL_QUEUES, "queue", {"metadata": {"annotations": {keys.BUDGET: text}}}, team.name)

    team.queue()
    set_budget("cpu=0h/month")
    eventually(lambda: ada.report("status")["budgets"])
    running = start("run", "-f", ada.file(ada.job("train", "echo trained")))
    running.says("(BudgetSpent): The budget of LocalQueue queue for this month is spent")
    running.says("submit it to a queue with budget left")
    set_budget("cpu=10h/month")
    running.ends(0)
    assert running.said.count("once an admin raises") == 1 and "trained" in running.said
