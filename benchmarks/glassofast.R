# Times glassoFast at the loosest threshold that comes within the accuracy. Prints seconds.
arguments <- commandArgs(trailingOnly = TRUE)
size <- as.integer(arguments[2])
matrices <- readBin(arguments[1], "double", 2 * size^2)
covariance <- matrix(matrices[seq_len(size^2)], size)
optimum <- matrix(matrices[-seq_len(size^2)], size)
penalty <- as.numeric(arguments[3]) * (1 - diag(size))

for (threshold in 10^-seq(1, 9, by = 0.5)) {
  solve <- function() glassoFast::glassoFast(covariance, penalty, thr = threshold)$wi
  if (max(abs(solve() - optimum)) <= as.numeric(arguments[4])) break
}
times <- c()
while (sum(times) < 1) {
  started <- Sys.time()
  solve()
  times <- c(times, as.numeric(Sys.time() - started, units = "secs"))
}
cat(min(times))
