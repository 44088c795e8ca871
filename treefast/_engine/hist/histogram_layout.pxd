"""Converts the sums of a column's codes to its features' histograms."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from treefast._engine.hist.binned_matrix cimport BinnedFeature, BundleLink, CodeColumn
from treefast._engine.objective.quantized_gradients cimport (
    QuantizedGradientPair,
    add_pairs,
    subtract_pairs,
)
from treefast._engine.support.intrinsics cimport STORE_BATCH, prefetch


cdef extern from *:
    """
    typedef int64_t treefast_int64x4 __attribute__((vector_size(32), aligned(8), may_alias));
    typedef int64_t treefast_int64x2 __attribute__((vector_size(16), aligned(8), may_alias));
    #define treefast_make_zeros() ((treefast_int64x2) {0})
    #define treefast_join_pairs(a, b) ((treefast_int64x4) {a[0], a[1], b[0], b[1]})
    #define treefast_gather_field(a, b, i) ((treefast_int64x4) {a[i], b[i], a[i + 2], b[i + 2]})
    """
    # One gradient pair; and two pairs, or one field of four. Scalars, for Cython's operators.
    ctypedef long long Int64x2 "treefast_int64x2"
    ctypedef long long Int64x4 "treefast_int64x4"
    Int64x2 make_zeros "treefast_make_zeros" () nogil
    Int64x4 join_pairs "treefast_join_pairs" (Int64x2 first, Int64x2 second) nogil
    Int64x4 gather_field "treefast_gather_field" (Int64x4 even, Int64x4 odd, int field) nogil


cdef inline void unbundle_sums(
    const CodeColumn* column,
    QuantizedGradientPair* code_sums,
    QuantizedGradientPair* member_sums,
) noexcept nogil:
    """Move a bundle's code sums to its members' bin sums, except the most frequent bins."""
    cdef const BundleLink* links = column.links
    cdef Py_ssize_t first, lane, n_links = column.n_links
    cdef Py_ssize_t[STORE_BATCH] bins
    cdef Int64x2[STORE_BATCH] addends
    for first in range(0, n_links - STORE_BATCH + 1, 4):
        for lane in range(STORE_BATCH):
            bins[lane] = links[first + lane].member_bin
            addends[lane] = (<Int64x2*> code_sums)[links[first + lane].code]
        for lane in range(STORE_BATCH):
            (<Int64x2*> member_sums)[bins[lane]] += addends[lane]
    for first in range(n_links - n_links % STORE_BATCH, n_links):
        addends[0] = (<Int64x2*> code_sums)[links[first].code]
        (<Int64x2*> member_sums)[links[first].member_bin] += addends[0]
    memset(code_sums, 0, column.n_codes * sizeof(QuantizedGradientPair))


cdef inline void fill_most_frequent_bin(
    const BinnedFeature* feature, QuantizedGradientPair total, QuantizedGradientPair* bin_sums
) noexcept nogil:
    """Add the part of `total` that is not yet in any bin."""
    cdef Py_ssize_t bin
    for bin in range(feature.n_padded_bins):
        total = subtract_pairs(total, bin_sums[bin])
    bin_sums[feature.most_frequent_bin] = add_pairs(bin_sums[feature.most_frequent_bin], total)


cdef inline void build_histogram(
    const BinnedFeature* feature,
    QuantizedGradientPair* bin_sums,
    int64_t* gradients,
    const int64_t* parent,
) noexcept nogil:
    """Move `bin_sums` to a histogram in the layout of `split_evaluator`, and prefetch `parent`."""
    cdef Py_ssize_t bin, lane, n_bins = feature.n_padded_bins
    cdef Int64x2 total = make_zeros()
    cdef Int64x2[4] sums
    cdef Int64x4 even, odd
    cdef bint is_categorical = feature.is_categorical
    if feature.has_missing and not is_categorical:
        bin_sums[feature.n_bins] = QuantizedGradientPair(0, 0)
    for bin in range(0, n_bins, 4):
        prefetch(parent + 2 * bin)
        for lane in range(4):
            sums[lane] = (<Int64x2*> bin_sums)[bin + lane]
            if not is_categorical:
                total += sums[lane]
                sums[lane] = total
        memset(bin_sums + bin, 0, 4 * sizeof(QuantizedGradientPair))
        even, odd = join_pairs(sums[0], sums[2]), join_pairs(sums[1], sums[3])
        (<Int64x4*> (gradients + bin))[0] = gather_field(even, odd, 0)
        (<Int64x4*> (gradients + n_bins + bin))[0] = gather_field(even, odd, 1)


cdef inline void subtract_histogram(
    const int64_t* child, int64_t* parent, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    """Turn a range of the `parent` histogram into that of the sibling of `child`."""
    cdef Py_ssize_t index
    for index in range(start, end, 4):
        (<Int64x4*> (parent + index))[0] -= (<const Int64x4*> (child + index))[0]
