/* Reads a numeric field of any kind as a double. */
#ifndef ADDON_NUMBER_H
#define ADDON_NUMBER_H

#include <relics.h>

/* A buffer for relics_read() that is large enough for a numeric field of any kind and length. */
typedef union addon_numbers {
    double f64[RELICS_MAX_ELEMENTS];  /* Sizes and aligns the buffer for floats. */
    int64_t i64[RELICS_MAX_ELEMENTS]; /* Sizes and aligns the buffer for integers. */
} addon_numbers;

/* Returns the number at `row` of a column, or of a C array. `kind` must be numeric. */
static inline double addon_number(const void *column, relics_kind kind, size_t row) {
    switch (kind) {
    case RELICS_F64:
        return ((const double *)column)[row];
    case RELICS_F32:
        return ((const float *)column)[row];
    case RELICS_I8:
        return ((const int8_t *)column)[row];
    case RELICS_I16:
        return ((const int16_t *)column)[row];
    case RELICS_I32:
        return ((const int32_t *)column)[row];
    case RELICS_I64:
        return (double)((const int64_t *)column)[row];
    case RELICS_U8:
        return ((const uint8_t *)column)[row];
    case RELICS_U16:
        return ((const uint16_t *)column)[row];
    default:
        return ((const uint32_t *)column)[row];
    }
}

#endif
