// Trains a small network to tell three spirals apart, and marks its work the way a framework would.
//
//   opscope run -- build/release/examples/train_spirals

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <opscope/opscope.hpp>
#include <random>
#include <vector>

namespace {

using opscope::Kind;

constexpr int64_t kBatch = 128;
constexpr int64_t kWidth = 64;
constexpr int64_t kSpirals = 3;
constexpr int kSteps = 1000;

struct Matrix {
  Matrix(int64_t rows, int64_t columns) : shape{rows, columns}, values(rows * columns) {}

  int64_t rows() const { return shape[0]; }
  int64_t columns() const { return shape[1]; }
  float& operator()(int64_t row, int64_t column) { return values[row * columns() + column]; }
  float operator()(int64_t row, int64_t column) const { return values[row * columns() + column]; }
  opscope::Arg arg() const { return opscope::Arg::tensor("float32", shape); }

  int64_t shape[2];
  std::vector<float> values;
};

Matrix matmul(const Matrix& a, const Matrix& b) {
  OPSCOPE_SCOPE_ARGS(Kind::op, "matmul", a.arg(), b.arg());
  Matrix product(a.rows(), b.columns());
  for (int64_t row = 0; row < a.rows(); ++row) {
    for (int64_t inner = 0; inner < a.columns(); ++inner) {
      const float factor = a(row, inner);
      for (int64_t column = 0; column < b.columns(); ++column)
        product(row, column) += factor * b(inner, column);
    }
  }
  return product;
}

Matrix transpose(const Matrix& a) {
  OPSCOPE_SCOPE_ARGS(Kind::op, "transpose", a.arg());
  Matrix turned(a.columns(), a.rows());
  for (int64_t row = 0; row < a.rows(); ++row) {
    for (int64_t column = 0; column < a.columns(); ++column) turned(column, row) = a(row, column);
  }
  return turned;
}

// Keeps the values whose gate is above 0. That is ReLU, and its gradient too.
Matrix gate(Matrix a, const Matrix& gates) {
  OPSCOPE_SCOPE_ARGS(Kind::op, "relu", a.arg());
  for (size_t at = 0; at < a.values.size(); ++at) a.values[at] = gates.values[at] > 0 ? a.values[at] : 0;
  return a;
}

// Turns the scores into their gradient, and gives the mean loss.
float cross_entropy(Matrix& scores, const std::vector<int64_t>& answers) {
  OPSCOPE_SCOPE_ARGS(Kind::op, "cross_entropy", scores.arg());
  float loss = 0;
  for (int64_t row = 0; row < kBatch; ++row) {
    const float most = *std::max_element(&scores(row, 0), &scores(row, 0) + kSpirals);
    float sum = 0;
    for (int64_t at = 0; at < kSpirals; ++at) sum += scores(row, at) = std::exp(scores(row, at) - most);
    loss -= std::log(scores(row, answers[row]) / sum);
    scores(row, answers[row]) -= sum;
    for (int64_t at = 0; at < kSpirals; ++at) scores(row, at) /= sum * kBatch;
  }
  return loss / kBatch;
}

// Each point has a third value of 1, whose weights are the first layer's bias.
Matrix next_batch(std::mt19937& random, std::vector<int64_t>& answers) {
  OPSCOPE_SCOPE_KIND(Kind::data, "next batch");
  Matrix points(kBatch, 3);
  for (int64_t row = 0; row < kBatch; ++row) {
    answers[row] = static_cast<int64_t>(random() % kSpirals);
    const float radius = std::uniform_real_distribution<float>(0.1F, 2)(random);
    const float angle = 2.094F * static_cast<float>(answers[row]) + 2 * radius +
                        std::normal_distribution<float>(0, 0.2F)(random);
    points(row, 0) = radius * std::cos(angle);
    points(row, 1) = radius * std::sin(angle);
    points(row, 2) = 1;
  }
  return points;
}

class Network {
 public:
  explicit Network(std::mt19937& random) : weights_{{3, kWidth}, {kWidth, kWidth}, {kWidth, kSpirals}} {
    for (Matrix& layer : weights_) {
      std::normal_distribution<float> normal(0, std::sqrt(2 / static_cast<float>(layer.rows())));
      for (float& weight : layer.values) weight = normal(random);
    }
  }

  Matrix forward(Matrix points) {
    OPSCOPE_SCOPE("forward");
    inputs_ = {std::move(points)};
    while (inputs_.size() < weights_.size()) {
      const Matrix sums = matmul(inputs_.back(), weights_[inputs_.size() - 1]);
      inputs_.push_back(gate(sums, sums));
    }
    return matmul(inputs_.back(), weights_.back());
  }

  void backward(Matrix gradient) {
    OPSCOPE_SCOPE("backward");
    for (size_t layer = weights_.size(); layer-- > 0;) {
      const Matrix change = matmul(transpose(inputs_[layer]), gradient);
      if (layer > 0) gradient = gate(matmul(gradient, transpose(weights_[layer])), inputs_[layer]);
      OPSCOPE_SCOPE_ARGS(Kind::op, "descend", change.arg());
      for (size_t at = 0; at < change.values.size(); ++at)
        weights_[layer].values[at] -= 0.1F * change.values[at];
    }
  }

 private:
  std::vector<Matrix> weights_;
  std::vector<Matrix> inputs_;
};

}  // namespace

int main() {
  std::mt19937 random(0);
  Network network(random);
  std::vector<int64_t> answers(kBatch);
  for (int index = 0; index < kSteps; ++index) {
    const opscope::Step step{index};
    Matrix scores = network.forward(next_batch(random, answers));
    const float loss = cross_entropy(scores, answers);
    network.backward(std::move(scores));
    opscope::counter("loss", loss);
    if (index % 250 == 0 || index == kSteps - 1) std::printf("step %3d  loss %.3f\n", index, loss);
  }
}
