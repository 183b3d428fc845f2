"""What a reader must know before trusting a result."""

from jointggm.errors import listing
from jointggm.results.records import Certificate, Contrast, DataRecord, PosteriorRecord, Record


def cautions_of(record: Record) -> dict[str, str]:
    """The text of each caution, by its kind."""
    found = {}
    if record.certificate is not None:
        found["convergence"] = _convergence(record.certificate, record.posterior)
        found["definiteness"] = _definiteness(record.certificate)
    if record.data is not None:
        found["design"] = " ".join(record.data.design_cautions)
        if record.contrast is not None:
            found["collapse"] = _collapse(record.contrast, record.data)
    return {kind: text for kind, text in found.items() if text}


def _convergence(certificate: Certificate, posterior: PosteriorRecord | None) -> str:
    if certificate.converged:
        return ""
    if posterior is not None:
        return (
            f"After {certificate.n_iter:,} sweeps the chains agree on only {posterior.agreement:.0%} of the likely "
            "edges, so another seed would change some. Raise `max_sweeps`, or fit fewer variables."
        )
    gap = "" if certificate.dual_gap is None else f", and its duality gap is {certificate.dual_gap:.3g}"
    return f"The fit did not converge in {certificate.n_iter} iterations{gap}. Raise `max_iter`, `tol` or `lambda1`."


def _definiteness(certificate: Certificate) -> str:
    if not certificate.indefinite_groups:
        return ""
    return (
        f"The estimate is not positive definite in group {listing(certificate.indefinite_groups)}, so its weights "
        "are not true partial correlations and may pass 1. Raise `lambda1`, or use `refit`."
    )


def _collapse(contrast: Contrast, data: DataRecord) -> str:
    size = contrast.effective_sample_size
    label = str(contrast.reference if contrast.denominator is None else contrast.denominator)
    n_rows = data.n_samples[label]
    if size is None or size >= max(5.0, 0.05 * n_rows):
        return ""
    return (
        f"The estimate rests on about {size:.1f} of the {n_rows:.0f} rows of group {label!r}. "
        "Raise `lambda1` or `ridge`, or make the more spread out group the `denominator`."
    )
