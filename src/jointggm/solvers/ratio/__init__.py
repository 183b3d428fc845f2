"""The density ratio. With f the features, it minimises over a vector θ_uv for each pair u ≤ v

− mean_case θ'f + log mean_reference exp(θ'f) + (ridge / 2) ‖θ‖² + Σ l1_uv ‖θ_uv‖₂
"""
