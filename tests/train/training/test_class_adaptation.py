from par_train.datasets import read_corrected_results
from par_train.training.class_adaptation import adapt_class_heads
from support.datasets import make_corrected_results, write_json_lines


def test_existing_classes_keep_their_weights_regardless_of_case(tmp_path, network):
    records = make_corrected_results(1)
    records[0]["people"][0]["actions"] = ["SITTING ", "Loitering"]
    clips = read_corrected_results([write_json_lines(tmp_path / "a.jsonl", records)])

    adapted_network = adapt_class_heads(network, clips)

    assert adapted_network.settings.labels.heads["actions"].names == ("sitting", "Loitering")
    sitting_index = network.settings.labels.heads["actions"].names.index("sitting")
    expected_row = network.heads.get_output_layer("actions").weight[sitting_index]
    actual_row = adapted_network.heads.get_output_layer("actions").weight[0]
    assert actual_row.tolist() == expected_row.tolist()
