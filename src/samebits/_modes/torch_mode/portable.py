"""Operators that give the same bits everywhere as they are. So does every view."""

_CREATE = """
    _efficientzerotensor empty empty_like empty_permuted empty_strided eye fill full full_like
    lift_fresh_copy new_empty new_empty_strided new_full new_ones new_zeros ones ones_like
    scalar_tensor zero zeros zeros_like
"""
_COPY = """
    _chunk_cat _local_scalar_dense _pin_memory _to_copy _unsafe_view alias_copy as_strided_copy
    block_diag cat channel_shuffle clone constant_pad_nd copy diag_embed diagonal_backward
    diagonal_copy diagonal_scatter embedding expand_copy flip gather im2col index index_fill
    index_select masked_fill masked_scatter masked_scatter_backward masked_select narrow_copy
    permute_copy pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d
    repeat replication_pad1d replication_pad2d replication_pad3d roll rot90 select_backward
    select_scatter slice_backward slice_scatter split_with_sizes_copy squeeze_copy stack t_copy
    take transpose_copy tril triu unbind_copy unfold_copy unsafe_split unsafe_split_with_sizes
    unsqueeze_copy view_copy where
"""
_RESHAPE = """
    _has_same_storage_numel as_strided detach is_pinned is_same_size record_stream resize resize_as
    set squeeze t transpose unsqueeze
"""
_COMPARE = """
    _assert_async _assert_scalar _is_all_true _is_any_true adaptive_max_pool2d all any argmax
    argmin bucketize count_nonzero eq equal ge gt isin isinf isnan isneginf isposinf le logical_and
    logical_not logical_or logical_xor lt max_pool2d_with_indices max_pool3d_with_indices ne
    nonzero searchsorted signbit
"""
_EXACT = """
    abs ceil copysign floor frac nan_to_num neg sgn sign trunc
"""
_SCALING = """
    _amp_foreach_non_finite_check_and_unscale _amp_update_scale
"""
_SPARSE = """
    _coalesced _nnz _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors dense_dim
    is_coalesced sparse_compressed_tensor sparse_dim
"""

PORTABLE = frozenset(
    " ".join((_CREATE, _COPY, _RESHAPE, _COMPARE, _EXACT, _SCALING, _SPARSE)).split()
)

# Given a sparse tensor, these would first add up its duplicates in their own way.
COALESCING = frozenset(f"{_COMPARE} {_EXACT}".split())
