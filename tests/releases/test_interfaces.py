from tests.releases.released import TODAY


def test_every_command_flag_configuration_key_field_and_chart_value_of_a_release_is_still_there(release):
    then, now = release.interfaces(), TODAY.interfaces()
    assert all(len(entries) > 30 for entries in then.values())
    assert {name: sorted({*then[name]} - {*now[name]}) for name in then} == {name: [] for name in then}
