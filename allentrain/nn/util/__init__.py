"""Helpers for tensors, masks, batches and losses."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.nn.combination import combine_tensors, combine_tensors_and_multiply, get_combined_dim
    from allentrain.nn.util.batches import (
        TextTensors,
        add_sentence_boundary_token_ids,
        batch_tensor_dicts,
        get_batch_size,
        get_text_field_mask,
        get_token_ids_from_text_field_tensors,
        get_token_offsets_from_text_field_inputs,
        remove_sentence_boundaries,
        sort_batch_by_length,
    )
    from allentrain.nn.util.devices import (
        check_for_gpu,
        device_mapping,
        dist_reduce,
        dist_reduce_sum,
        distributed_device,
        get_device_of,
        get_range_vector,
        info_value_of_dtype,
        int_to_device,
        max_value_of_dtype,
        min_value_of_dtype,
        move_to_device,
        tiny_value_of_dtype,
    )
    from allentrain.nn.util.layers import (
        clone,
        extend_layer,
        get_frozen_and_tunable_parameter_names,
        inspect_parameters,
    )
    from allentrain.nn.util.losses import sequence_cross_entropy_with_logits
    from allentrain.nn.util.masks import (
        get_dropout_mask,
        get_final_encoder_states,
        get_lengths_from_binary_sequence_mask,
        get_mask_from_sequence_lengths,
        mask_or_ones,
        masked_flip,
        masked_log_softmax,
        masked_max,
        masked_mean,
        masked_softmax,
        masked_topk,
        replace_masked_values,
    )
    from allentrain.nn.util.selection import (
        batched_index_select,
        batched_span_select,
        flatten_and_batch_shift_indices,
        flattened_index_select,
        masked_index_fill,
        masked_index_replace,
    )
    from allentrain.nn.util.tensors import (
        add_positional_features,
        bucket_values,
        clamp_tensor,
        combine_initial_dims,
        logsumexp,
        nan_safe_tensor_divide,
        tensors_equal,
        uncombine_initial_dims,
        weighted_sum,
    )
    from allentrain.nn.viterbi import viterbi_decode
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "TextTensors",
    "add_positional_features",
    "add_sentence_boundary_token_ids",
    "batch_tensor_dicts",
    "batched_index_select",
    "batched_span_select",
    "bucket_values",
    "check_for_gpu",
    "clamp_tensor",
    "clone",
    "combine_initial_dims",
    "combine_tensors",
    "combine_tensors_and_multiply",
    "device_mapping",
    "dist_reduce",
    "dist_reduce_sum",
    "distributed_device",
    "extend_layer",
    "flatten_and_batch_shift_indices",
    "flattened_index_select",
    "get_batch_size",
    "get_combined_dim",
    "get_device_of",
    "get_dropout_mask",
    "get_final_encoder_states",
    "get_frozen_and_tunable_parameter_names",
    "get_lengths_from_binary_sequence_mask",
    "get_mask_from_sequence_lengths",
    "get_range_vector",
    "get_text_field_mask",
    "get_token_ids_from_text_field_tensors",
    "get_token_offsets_from_text_field_inputs",
    "info_value_of_dtype",
    "inspect_parameters",
    "int_to_device",
    "logsumexp",
    "mask_or_ones",
    "masked_flip",
    "masked_index_fill",
    "masked_index_replace",
    "masked_log_softmax",
    "masked_max",
    "masked_mean",
    "masked_softmax",
    "masked_topk",
    "max_value_of_dtype",
    "min_value_of_dtype",
    "move_to_device",
    "nan_safe_tensor_divide",
    "remove_sentence_boundaries",
    "replace_masked_values",
    "sequence_cross_entropy_with_logits",
    "sort_batch_by_length",
    "tensors_equal",
    "tiny_value_of_dtype",
    "uncombine_initial_dims",
    "viterbi_decode",
    "weighted_sum",
]
