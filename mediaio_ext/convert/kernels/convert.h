/* The conversion on the CPU. */
#ifndef MIO_CONVERT_H
#define MIO_CONVERT_H

#include "picture.h"
#include "plan.h"

/* A plan with the scratch memory that one thread needs to carry it out. */
typedef struct mio_converter mio_converter;

/* NULL when out of memory. The tables must outlive the converter. */
mio_converter *mio_converter_new(const mio_plan *plan, const void *tables, int portable);
void mio_converter_free(mio_converter *converter);
/* `meter` follows the plan's meter, and is NULL if it has none. */
void mio_convert(mio_converter *converter, mio_converter *meter, const mio_picture *picture, void *destination);

#endif
