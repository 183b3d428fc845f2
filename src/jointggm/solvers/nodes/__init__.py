"""The joint graphical lasso under a node penalty, λ2 times a sum of row-column overlap norms.

Each norm takes a *bundle* of *links*. For perturbed nodes a bundle is one link, Ω_a − Ω_b. For co-hubs there is
one bundle, whose links are each Ω_k off its diagonal. The norm's dual ball holds the symmetric z, one for each
link, whose columns have dual norm at most λ2 / 2. Column j's multiplier μ_j is zero unless j is a chosen node.
"""
