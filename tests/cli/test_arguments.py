import pytest

from hub.cli.arguments import in_typers_order
from hub.errors import ConfigError


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("status -n=team -o=json", "status -n team -o json"),
        ("-nteam -A --context=a logs train -c=main", "logs -nteam -A --context=a train -c main"),
        ("-n cluster status", "status -n cluster"),
        ("-o json cluster --context a list", "cluster list -o json --context a"),
        ("--kubeconfig k cluster add w --context w", "cluster add --kubeconfig k w --context w"),
        ("-n=a exec web -c=main -- grep -n=1 -o=x", "exec -n a web -c main -- grep -n=1 -o=x"),
        ("--version", "--version"),
        ("", ""),
    ],
)
def test_flags_are_taken_as_kubectl_takes_them(typed, meant):
    assert in_typers_order(typed.split(), ["cluster"]) == meant.split()


@pytest.mark.parametrize("typed", ["--context staging cluster remove w", "cluster --context=staging add w"])
def test_a_context_that_could_mean_either_cluster_is_refused(typed):
    with pytest.raises(ConfigError, match="--manager-context"):
        in_typers_order(typed.split(), ["cluster"])
