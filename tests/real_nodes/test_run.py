"""`hub run` with a real kubelet, which expands what looks like a variable."""


def test_a_command_gets_its_arguments_unchanged_and_gives_its_exit_code(real_fleet, team):
    team.queue()
    words = ["$(A)", "$$", "$(KUBERNETES_SERVICE_HOST)", "$(other)", "$(echo $$)", "-n=1", "--", "", "a b"]
    command = ["sh", "-c", 'printf "<%s>" "$B" "$@"; echo; exit 42', "sh", *words]
    flags = ["-n", team.name, "--image=busybox", "--gpus=2", "-e", "A=1", "-e", "B=$(A)"]
    status, said = real_fleet.outcome("run", *flags, "--", *command)
    assert status == 42, said
    assert "".join(f"<{word}>" for word in ["$(A)", *words]) in said.splitlines()
