"""An active-set simplex method, generic in the linear operator A. It solves the pair

    minimise Σ_j c_j |x_j|   subject to |b − A x| ≤ λ
    maximise b'y − λ ‖y‖₁    subject to |A'y| ≤ c

At a vertex x and y have the same number s of non-zeros, so the basis is an s×s block of A. The two programs
have one form, so one pivoting routine is the dual simplex method when it repairs rows, and the primal method
when it repairs columns. It works on a few times s rows and columns, and asks for a product with all of A
only to check the rest.
"""
