"""The functions of `nn.util`, `common.util` and their kin."""

import torch

from .harness import LENGTHS, cases, floats, ints, mask, text


def cross_entropy(**options):
    return lambda n: n.sequence_cross_entropy_with_logits(floats(3, 4, 2), ints(2, 3, 4), mask(), **options)


def top_k(k):
    def case(names):
        values, real, indices = names.masked_topk(floats(3, 4), mask(), k)
        return values[real], real, indices[real]

    return case


def spans():
    return torch.tensor([[[0, 0], [1, 3]], [[0, 1], [1, 1]], [[1, 2], [0, 0]]])


def tree(names):
    heads, labels = names.decode_mst(floats(2, 6, 6).exp().numpy(), 5)
    return heads[:5], labels[1:5]


def extended(names):
    layer = torch.nn.Linear(2, 2)
    layer.weight.data = floats(2, 2)
    names.extend_layer(layer, 3)
    return layer.weight[:2], layer.weight.shape, layer.bias.shape


TYPES = (torch.float32, torch.float16)
cases(
    "nn.util",
    add_positional_features=lambda n: n.add_positional_features(floats(1, 3, 5)),
    add_sentence_boundary_token_ids=lambda n: n.add_sentence_boundary_token_ids(
        ints(9, 3, 4, low=1) * mask(), mask(), 10, 11
    ),
    batch_tensor_dicts=lambda n: n.batch_tensor_dicts([{"a": floats(1)}, {"a": floats(1)}], True),
    batched_index_select=lambda n: n.batched_index_select(floats(3, 4, 2), ints(4, 3, 2, 2)),
    batched_span_select=lambda n: n.batched_span_select(floats(3, 4, 1), spans()),
    bucket_values=lambda n: [n.bucket_values(torch.arange(70)), n.bucket_values(torch.arange(20), 2, 6)],
    clamp_tensor=lambda n: n.clamp_tensor(floats(4).to_sparse(), -0.5, 0.5).to_dense(),
    combine_initial_dims=lambda n: n.uncombine_initial_dims(
        n.combine_initial_dims(floats(2, 1, 2))[..., None], (2, 1, 2)
    ),
    combine_tensors=lambda n: n.combine_tensors("x,y,x*y,x/y,y-x", [floats(2), floats(2)]),
    combine_tensors_and_multiply=lambda n: n.combine_tensors_and_multiply(
        "x,x*y", [floats(2, 3, 1, 2), floats(2, 1, 2, 2)], floats(4)
    ),
    decode_mst=tree,
    dtype_limits=lambda n: [
        [n.min_value_of_dtype(each), n.max_value_of_dtype(each), 1e13 * n.tiny_value_of_dtype(each)] for each in TYPES
    ],
    extend_layer=extended,
    flatten_and_batch_shift_indices=lambda n: n.flatten_and_batch_shift_indices(ints(4, 3, 2), 4),
    flattened_index_select=lambda n: n.flattened_index_select(floats(2, 4, 1), ints(4, 2, 2)),
    get_combined_dim=lambda n: n.get_combined_dim("x,y,x*y", [2, 2]),
    get_device_of=lambda n: [n.get_device_of(floats(1)), n.get_range_vector(3, -1), n.dist_reduce_sum(3)],
    get_final_encoder_states=lambda n: n.get_final_encoder_states(floats(3, 4, 2), mask(), True),
    get_mask_from_sequence_lengths=lambda n: n.get_mask_from_sequence_lengths(
        n.get_lengths_from_binary_sequence_mask(mask()), 5
    ),
    get_text_field_mask=lambda n: [n.get_text_field_mask(text()), n.get_token_ids_from_text_field_tensors(text())],
    inspect_parameters=lambda n: n.inspect_parameters(n.clone(torch.nn.Linear(1, 1), 2), quiet=True),
    logsumexp=lambda n: n.logsumexp(floats(2, 3), 0, True),
    masked_flip=lambda n: n.masked_flip(floats(3, 4, 1), LENGTHS),
    masked_index_fill=lambda n: n.masked_index_fill(floats(3, 4), spans()[:, 1], mask([2, 1, 1]), 5),
    masked_index_replace=lambda n: n.masked_index_replace(
        floats(3, 4, 1), spans()[:, 1], mask([2, 1, 1]), floats(3, 2, 1)
    ),
    masked_log_softmax=lambda n: n.masked_log_softmax(floats(3, 2, 4), mask())[mask().unsqueeze(1).expand(3, 2, 4)],
    masked_log_softmax_at_padding=lambda n: n.masked_log_softmax(floats(3, 4), mask()),
    masked_max=lambda n: n.masked_max(floats(3, 4), mask(), 1),
    masked_mean=lambda n: n.masked_mean(floats(3, 4, 2), mask([4, 0, 1]).unsqueeze(2), 1, True),
    masked_softmax=lambda n: [n.masked_softmax(floats(3, 2, 4), mask([4, 0, 1]), -1, each) for each in (False, True)],
    masked_topk=top_k(3),
    masked_topk_by_row=top_k(torch.tensor([2, 3, 1])),
    nan_safe_tensor_divide=lambda n: n.nan_safe_tensor_divide(floats(3), torch.arange(3.0)),
    remove_sentence_boundaries=lambda n: n.remove_sentence_boundaries(floats(3, 4, 1), mask()),
    replace_masked_values=lambda n: n.replace_masked_values(floats(3, 4), mask(), 7),
    sort_batch_by_length=lambda n: n.sort_batch_by_length(floats(3, 1), torch.tensor(LENGTHS)),
    tensors_equal=lambda n: [
        n.tensors_equal({"a": [torch.ones(2)]}, {"a": [each]}) for each in (torch.ones(2), floats(2))
    ],
    viterbi_decode=lambda n: [n.viterbi_decode(floats(4, 3), floats(3, 3), top_k=each) for each in (None, 3)],
    viterbi_decode_with_edges=lambda n: n.viterbi_decode(floats(4, 3), floats(3, 3), None, floats(3), floats(3))[0],
    viterbi_decode_with_observations=lambda n: n.viterbi_decode(floats(4, 3), floats(3, 3), [-1, 2, -1, 0])[0],
    weighted_sum=lambda n: [n.weighted_sum(floats(2, 3, 1), floats(2, *each, 3)) for each in ([], [2], [2, 2])],
    weighted_sum_of_matrices=lambda n: n.weighted_sum(floats(2, 2, 3, 1), floats(2, 2, 3)),
)
cases(
    "cross entropy",
    **{str(each): cross_entropy(average=each) for each in ("batch", "token", None)},
    smoothed=cross_entropy(label_smoothing=0.2),
    gamma=cross_entropy(gamma=2.0),
    alpha=cross_entropy(alpha=0.3),
    all_options=cross_entropy(alpha=[0.5, 2.0], gamma=1.0, label_smoothing=0.1, average="token"),
)
CONFIG = {"trainer": {"lr": "0.1", "type": "x", "on": "True"}, "extra": 1, "model": {}}
cases(
    "common.util",
    description_from_metrics=lambda n: n.description_from_metrics({"a": 1, "_b": 2, "loss": 0.123456}),
    flatten_filename=lambda n: [
        n.flatten_filename("a/b"),
        n.get_file_extension("a/b.TXT"),
        n.get_file_extension("a.B", False, False),
    ],
    get_metrics=lambda n: n.get_metrics(n.Model(n.Vocabulary()), 4.0, 2.0, 1.0, 0.5, 8),
    groups=lambda n: [
        list(n.lazy_groups_of(iter(range(5)), 2)),
        n.group_by_count(list(range(5)), 2, 9),
        n.ensure_list(range(2)),
    ],
    namespace_match=lambda n: [n.namespace_match("*tags", "pos_tags"), n.namespace_match("tags", "pos_tags")],
    pad_sequence_to_length=lambda n: [
        n.pad_sequence_to_length([1, 2, 3], size, int, side) for size in (2, 5) for side in (True, False)
    ],
    params=lambda n: [
        str(list(n.Params(CONFIG).as_ordered_dict())),
        n.Params(CONFIG).as_dict(True, True),
        n.Params(CONFIG).get_hash(),
    ],
    sanitize=lambda n: n.sanitize({"a": floats(2), "b": (n.Token("x"), ints(3, 1).numpy())}),
    sanitize_wordpiece=lambda n: [n.sanitize_wordpiece(each) for each in ("##a", "Ġb", "▁c", "d##")],
)
TAGS = "B-X I-X O I-X I-Y B-Y B-Y I-Y"
cases(
    "spans",
    bio=lambda n: [sorted(n.bio_tags_to_spans(TAGS.split(), each)) for each in (None, ["X"])],
    iob1=lambda n: sorted(n.iob1_tags_to_spans(TAGS.split())),
    bioul=lambda n: n.bioul_tags_to_spans(["B-X", "I-X", "L-X", "O", "U-Y"]),
    bmes=lambda n: n.bmes_tags_to_spans(["B-X", "M-X", "E-X", "S-Y", "B-Y", "E-Y"]),
    to_bioul=lambda n: n.to_bioul(TAGS.split()),
    enumerate_spans=lambda n: [
        n.enumerate_spans(list("abcd"), 2, 3, 2),
        n.enumerate_spans(list("abc"), filter_function=lambda each: "b" in each),
    ],
)
