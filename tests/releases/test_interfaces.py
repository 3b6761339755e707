from tests.releases.released import TODAY


def test_every_command_flag_configuration_key_field_and_chart_value_of_a_release_is_still_there(release):
    then, now = release.interfaces(), TODAY.interfaces()
    assert all(len(entries) > 30 for entries in then.values())
    gone = {name: sorted(each for each in {*then[name]} - {*now[name]} if " requires " not in each) for name in then}
    assert gone == {name: [] for name in then}


def test_no_command_of_a_release_requires_more_than_it_did(release):
    then, now = release.interfaces()["commands"], TODAY.interfaces()["commands"]
    required = [each for each in now if " requires " in each and each.partition(" requires ")[0] in then]
    assert required and sorted({*required} - {*then}) == []
