"""Text that LaTeX prints as it is, with no package."""

import regex

from ctrlcic_lib.core.text import one_line

_MATH = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta", "η": "eta",
    "θ": "theta", "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "ν": "nu", "ξ": "xi", "π": "pi",
    "ρ": "rho", "σ": "sigma", "τ": "tau", "υ": "upsilon", "φ": "phi", "χ": "chi", "ψ": "psi", "ω": "omega",
    "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma",
    "Φ": "Phi", "Ψ": "Psi", "Ω": "Omega", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty",
}  # fmt: skip
_COMMANDS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: rf"\ensuremath{{\{name}}}" for character, name in _MATH.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "−": r"\ensuremath{-}",
    # The default font has other signs in the places of these.
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
}


def escaped(text: str) -> str:
    commands = one_line(text).translate(str.maketrans(_COMMANDS))
    # Two hyphens would join into a dash, and two apostrophes or commas into a quotation mark.
    return regex.sub(r"([-',])(?=\1)", r"\1\\kern0pt", commands)
