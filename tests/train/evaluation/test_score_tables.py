from par_train.evaluation import format_score_table


def test_abbreviated_metric_names_are_spelt_out():
    text = format_score_table("title", {"model": {"Fi": 50.04, "Fa": 7.0}, "constant": {"Fi": 1.0}})
    assert text.splitlines() == [
        "title",
        "          Action  Overall",
        "              F1       F1",
        "model       50.0      7.0",
        "constant     1.0",
    ]


def test_table_without_abbreviations_has_one_header_line():
    text = format_score_table("title", {"walking": {"recall": 50.0, "true": 4}})
    assert text == "title\n         recall  true\nwalking    50.0     4\n"
