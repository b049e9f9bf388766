"""Li's application on public data: OLS, a forest and a five-unit network, by subsampling."""

from linearmodels.datasets import wage
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvecon

data = wage.load()  # Blackburn and Neumark (1992); Li's auction data are private
formula = "np.log(wage) ~ educ + exper + tenure + age + IQ + married + black + south + urban"
forest = RandomForestRegressor(10, min_samples_leaf=20, max_features=0.5)
network = MLPRegressor(
    hidden_layer_sizes=[5], activation="logistic", solver="lbfgs", alpha=1, tol=0.01
)

results = {
    "OLS": cvecon.cv_ols(formula, data),
    "Forest": cvecon.cv_learner(formula, data, learner=forest),
    "Network": cvecon.cv_learner(formula, data, learner=make_pipeline(StandardScaler(), network)),
}
comparison = cvecon.compare(results, p_adjust="bonferroni")
print(comparison.summary())

# Each draw runs ten more cross-validations a model. Li takes 1,000 draws; 120 are the fewest
# with which one of three pairs can still be significant at 5%.
pairs = comparison.test_pairs("subsampling", draws=120, n_jobs=-1)
print(pairs[["first", "second", "difference", "rate", "pvalue", "pvalue_adjusted"]].round(4))
