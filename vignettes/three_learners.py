"""Li's application on public data: OLS, a forest and a five-unit network, by subsampling."""

import warnings
from itertools import combinations

from linearmodels.datasets import wage
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvecon

warnings.filterwarnings("ignore", message="(?s).*lbfgs")  # the short training acts as a penalty

data = wage.load()  # Blackburn and Neumark (1992); Li's auction data are private
formula = "np.log(wage) ~ educ + exper + tenure + age + IQ + married + black + south + urban"
forest = RandomForestRegressor(10, min_samples_leaf=10, max_features=3)
network = MLPRegressor(hidden_layer_sizes=[5], activation="logistic", solver="lbfgs", max_iter=20)

results = {
    "OLS": cvecon.cv_ols(formula, data),
    "Forest": cvecon.cv_learner(formula, data, learner=forest),
    "Network": cvecon.cv_learner(formula, data, learner=make_pipeline(StandardScaler(), network)),
}
print(cvecon.compare(results, p_adjust="bonferroni").summary())

# Each draw runs ten more cross-validations a model. Li takes 1,000 draws; 20 keep this quick,
# but give only a rough rate and interval.
level = 0.05 / 3  # Bonferroni, for three pairs
for first, second in combinations(results, 2):
    test = results[first].compare(results[second], method="subsampling", draws=20, n_jobs=-1)
    low, high = test.conf_int(level)
    verdict = "differ" if test.pvalue < level else "cannot be told apart"
    print(f"{first} and {second} {verdict}: [{low:.4f}, {high:.4f}], rate n^{test.rate:.2f}")
