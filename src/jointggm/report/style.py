"""Colours that readers with any common colour blindness can tell apart."""

POSITIVE = "#0072B2"
NEGATIVE = "#D55E00"
NEUTRAL = "#4D4D4D"  # Okabe and Ito's. Negative edges are dashed too.
# Paul Tol's muted scheme, then grey and black.
CATEGORIES = [
    "#332288",
    "#DDCC77",
    "#117733",
    "#CC6677",
    "#88CCEE",
    "#882255",
    "#44AA99",
    "#999933",
    "#AA4499",
    "#BBBBBB",
    "#000000",
]
