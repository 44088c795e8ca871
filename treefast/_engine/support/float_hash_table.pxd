"""An open-addressing hash table that finds the distinct values of a low-cardinality feature."""

from libc.stdint cimport uint16_t, uint64_t
from libc.string cimport memcpy

from treefast._engine.support.intrinsics cimport leading_zeros, unlikely


cdef extern from *:
    const uint64_t EMPTY_SLOT "0x8000000000000000ULL"  # -0.0, which is stored as 0.0


cdef struct FloatHashTable:
    # Assigns ids to distinct values in the order of their first occurrence.
    uint64_t* slots
    uint16_t* ids
    double* values
    int n_slot_bits
    Py_ssize_t n_values
    Py_ssize_t capacity


cdef inline int get_slot_bits(Py_ssize_t capacity) noexcept nogil:
    return 34 - leading_zeros(capacity)


cdef inline Py_ssize_t get_hash_table_nbytes(Py_ssize_t capacity) noexcept nogil:
    cdef Py_ssize_t slot_size = sizeof(uint64_t) + sizeof(uint16_t)
    return (slot_size << get_slot_bits(capacity)) + capacity * sizeof(double)


cdef inline FloatHashTable create_hash_table(char* memory, Py_ssize_t capacity) noexcept nogil:
    cdef Py_ssize_t slot, n_slots = 1 << get_slot_bits(capacity)
    cdef uint64_t* slots = <uint64_t*> memory
    cdef double* values = <double*> (slots + n_slots)
    for slot in range(n_slots):
        slots[slot] = EMPTY_SLOT
    return FloatHashTable(
        slots, <uint16_t*> (values + capacity), values, get_slot_bits(capacity), 0, capacity
    )


cdef inline bint assign_value_ids(
    FloatHashTable* table, const double* values, Py_ssize_t n_values, uint16_t* ids
) noexcept nogil:
    """Write each value's id. Return False if the distinct values exceed `table.capacity`."""
    cdef uint64_t* slots = table.slots
    cdef uint16_t* slot_ids = table.ids
    cdef int shift = 64 - table.n_slot_bits
    cdef uint64_t bits, slot
    cdef Py_ssize_t index
    cdef double value
    for index in range(n_values):
        value = values[index] + 0.0
        memcpy(&bits, &value, sizeof(bits))
        slot = ((bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL) >> shift
        while unlikely(slots[slot] != bits):
            if slots[slot] != EMPTY_SLOT:
                slot = (slot + 1) << shift >> shift
            elif table.n_values == table.capacity:
                return False
            else:
                slots[slot] = bits
                slot_ids[slot] = table.n_values
                table.values[table.n_values] = value
                table.n_values += 1
        ids[index] = slot_ids[slot]
    return True
