"""The works that a methods paragraph cites."""

BENJAMINI = "Benjamini and Hochberg (1995). Controlling the false discovery rate. J. R. Stat. Soc. B 57."
CAI = "Cai, Liu and Luo (2011). A constrained l1 minimization approach to sparse precision matrix estimation. JASA 106."
CHANDRASEKARAN = (
    "Chandrasekaran, Parrilo and Willsky (2012). Latent variable graphical model selection via convex optimization. "
    "Ann. Stat. 40."
)
CHIQUET = "Chiquet, Grandvalet and Ambroise (2011). Inferring multiple graphical structures. Stat. Comput. 21."
DANAHER = (
    "Danaher, Wang and Witten (2014). The joint graphical lasso for inverse covariance estimation across multiple "
    "classes. J. R. Stat. Soc. B 76."
)
LIU_2013 = "Liu (2013). Gaussian graphical model estimation with false discovery rate control. Ann. Stat. 41."
LIU_2014 = (
    "Liu, Quinn, Gutmann, Suzuki and Sugiyama (2014). Direct learning of sparse changes in Markov networks by density"
    " ratio estimation. Neural Comput. 26."
)
MOHAN = (
    "Mohan, London, Fazel, Witten and Lee (2014). Node-based learning of multiple Gaussian graphical models. JMLR 15."
)
MONTI = (
    "Monti, Anagnostopoulos and Montana (2017). Learning population and subject-specific brain connectivity networks "
    "via mixed neighborhood selection. Ann. Appl. Stat. 11."
)
WANG = (
    "Wang, Singh and Qi (2017). A constrained l1 minimization approach for estimating multiple sparse Gaussian or "
    "nonparanormal graphical models. Mach. Learn. 106."
)
ZHAO = "Zhao, Cai and Li (2014). Direct estimation of differential networks. Biometrika 101."
