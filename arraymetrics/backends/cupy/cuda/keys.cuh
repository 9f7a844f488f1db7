// A sort key is, from the top: a segment, a float32 whose bits are made to order like an integer,
// and `extent` bits of payload. That is the row's number if NUMBERED, and otherwise its FLAGS.

constexpr bool DESCENDING = $descending, SEGMENTED = $segmented, NUMBERED = $numbered;
constexpr int FLAGS = $flags;

// The arrays of both kernels. Those from SEGMENTS on are there only if they are used.
constexpr int KEYS = 0, VALUES = 1, SEGMENTS = 2, PAYLOAD = SEGMENTS + SEGMENTED;

INLINE unsigned ordered(unsigned bits) {
    bits = bits >> 31 ? ~bits : bits | 0x80000000u;
    return DESCENDING ? ~bits : bits;
}

INLINE unsigned unordered(unsigned bits) {
    bits = DESCENDING ? ~bits : bits;
    return bits >> 31 ? bits & 0x7fffffffu : ~bits;
}
