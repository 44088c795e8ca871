"""Feature bundling: packs features whose bins occur in few combinations into one byte column.

A row then updates one sum for the whole bundle. Forty one-hot features have forty combinations; a
month, a weekday and a flag have 168. The encoding is lossless, so bundles never change a tree.
"""

from libc.stdint cimport uint8_t, uint16_t

from treefast._engine.support.intrinsics cimport unlikely

import numpy as np

cdef enum:
    UNSEEN = 0xFFFF
    MAX_CANDIDATES = 4  # Each feature is tried in this many of the most recent bundles.
    MIN_ROWS_PER_CODE = 16  # With fewer rows, unbundling the sums costs more than it saves.


class FeatureBundle:
    """One code for each row, which determines the bin of every member feature."""

    def __init__(self, codes, n_codes, feature):
        self.codes = codes
        self.n_codes = self.n_bins = n_codes
        self.members = [feature]
        self.merges = []  # For each merged feature: the previous code and the bin of each code.

    def get_bin_count(self):
        return self.n_bins

    def try_merge_feature(self, other, max_codes):
        """Merge a single-feature bundle, or return False if that exceeds `max_codes` codes."""
        merged_codes = np.empty_like(self.codes)
        pairs = encode_code_pairs(
            self.codes, self.n_codes, other.codes, other.n_codes, max_codes, merged_codes
        )
        if pairs is None:
            return False
        self.codes, other.codes = merged_codes, None
        self.n_codes = len(pairs)
        self.n_bins += other.n_bins
        self.members += other.members
        self.merges.append(np.divmod(pairs, other.n_codes))
        return True

    def decode_member_bins(self):
        """Return each member's bin for each code, with shape (n_members, n_codes)."""
        codes, bins = np.arange(self.n_codes), []
        for previous_codes, added_bins in reversed(self.merges):
            bins.append(added_bins[codes])
            codes = previous_codes[codes]
        return np.array([codes, *reversed(bins)])


def encode_code_pairs(
    const uint8_t[::1] first_codes,
    Py_ssize_t n_first_codes,
    const uint8_t[::1] second_codes,
    Py_ssize_t n_second_codes,
    Py_ssize_t max_codes,
    uint8_t[::1] merged_codes,
):
    """Write a new code for each distinct pair of codes to `merged_codes`.

    Return the pairs as first * n_second_codes + second, or None if there are more than `max_codes`.
    """
    cdef uint16_t[::1] code_of_pair = np.full(n_first_codes * n_second_codes, UNSEEN, np.uint16)
    cdef uint16_t[::1] pairs = np.empty(N_CODES + 1, np.uint16)
    cdef Py_ssize_t row, pair, count = 0
    with nogil:
        for row in range(first_codes.shape[0]):
            pair = first_codes[row] * n_second_codes + second_codes[row]
            if unlikely(code_of_pair[pair] == UNSEEN):
                code_of_pair[pair] = count
                pairs[count] = pair
                count += 1
                if count > max_codes:
                    break
            merged_codes[row] = code_of_pair[pair]
    return None if count > max_codes else pairs.base[:count]


def make_bundles(list single_features):
    """Merge single-feature bundles by first fit, in decreasing order of bin count."""
    bundles = []
    for feature in sorted(single_features, key=FeatureBundle.get_bin_count, reverse=True):
        max_codes = min(<int> N_CODES, len(feature.codes) // MIN_ROWS_PER_CODE)
        candidates = bundles[-MAX_CANDIDATES:] if 2 * feature.n_codes <= max_codes else []
        if not any(bundle.try_merge_feature(feature, max_codes) for bundle in candidates):
            bundles.append(feature)
    return bundles
