from .chains import ranks as ranks
from .chains import trace as trace
from .partitions import membership as membership
from .partitions import n_clusters as n_clusters
from .partitions import similarity as similarity
from .rows import estimates as estimates
from .rows import pairs as pairs
from .rows import uncertainty as uncertainty
