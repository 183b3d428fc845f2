"""The joint graphical lasso with hidden factors. It minimises, over L_k ⪰ 0 and Θ_k = Ω_k − L_k ≻ 0,

    Σ_k w_k [tr(S_k Θ_k) − log det Θ_k] + μ Σ_k tr L_k

plus the penalty of `solvers.glasso` on Ω. L is held as loadings F, with Θ⁻¹ = Ω⁻¹ + F F'. They have the shape
(K, p, largest rank), and a group with fewer factors has columns of zeros.
"""
