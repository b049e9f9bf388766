"""How well does a wage equation predict, and how sure can we be?"""

from linearmodels.datasets import wage

import cvecon

# 934 men in the 1980 National Longitudinal Survey (Blackburn and Neumark 1992).
data = wage.load()

result = cvecon.cv_ols("np.log(wage) ~ educ + exper + tenure + C(south) + C(urban)", data, k=5)
print(result.summary())

# Does adding IQ predict better? The models are nested, and the test allows for it.
with_iq = cvecon.cv_ols("np.log(wage) ~ educ + exper + tenure + C(south) + C(urban) + IQ", data)
print(result.compare(with_iq).summary())
