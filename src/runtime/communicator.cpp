// Implements the core's `Communicator` with a Python ProcessGroup, so that the wheel links no MPI
// library.
#include "runtime/array_conversion.hpp"
#include "runtime/record_type.hpp"

namespace schatten::python {
namespace {

RecordType exchange_buffer_type("ExchangeBuffer", "values", "counts", "offsets");

/// Returns a one-dimensional array that refers to `values` without owning them.
py::array wrap_buffer(const void* values, Index count, ScalarType scalar_type) {
  return {get_dtype(scalar_type), count, values, py::tuple()};  // a base object prevents a copy
}

/// Describes the send or receive side of an exchange, with one of `ranges` for each process.
py::object create_exchange_buffer(const void* values, std::span<const Range> ranges,
                                  ScalarType scalar_type) {
  Shape counts, offsets;
  Index end = 0;
  for (const auto [first, count] : ranges) {
    counts.push_back(count);
    offsets.push_back(first);
    end = select_max(end, first + count);
  }
  return exchange_buffer_type.create_record(wrap_buffer(values, end, scalar_type), counts, offsets);
}

class ProcessGroupCommunicator : public Communicator {
 public:
  ProcessGroupCommunicator(py::object group, int process_index, Shape offsets)
      : Communicator(process_index, std::move(offsets)), group_(std::move(group)) {}

  ~ProcessGroupCommunicator() override {
    const GilLock gil;
    group_ = {};
  }

  const py::object& group() const { return group_; }

  void all_reduce(void* values, Index count, ScalarType scalar_type,
                  ReduceOp operation) const override {
    const GilLock gil;
    group_.attr("all_reduce")(wrap_buffer(values, count, scalar_type),
                              operation == ReduceOp::sum ? "sum" : "max");
  }

  void exchange_all_to_all(const void* from, std::span<const Range> sent, void* to,
                           std::span<const Range> received, ScalarType scalar_type) const override {
    const GilLock gil;
    group_.attr("exchange_all_to_all")(create_exchange_buffer(from, sent, scalar_type),
                                       create_exchange_buffer(to, received, scalar_type));
  }

 private:
  py::object group_;
};

}  // namespace

void bind_communicator(py::module_& module) {
  exchange_buffer_type.bind_type(module);
  py::class_<Communicator, std::shared_ptr<Communicator>>(module, "Communicator")
      .def(py::init(
          [](py::object group, int process_index, Shape offsets) -> std::shared_ptr<Communicator> {
            return std::make_shared<ProcessGroupCommunicator>(std::move(group), process_index,
                                                              std::move(offsets));
          }))
      .def_property_readonly("group",
                             [](const Communicator& self) {
                               return static_cast<const ProcessGroupCommunicator&>(self).group();
                             })
      .def("get_local_slice", [](const Communicator& self, Index length) {
        const Range range = self.get_partition(self.process_index(), length);
        return py::slice(range.first, range.first + range.count, std::nullopt);
      });
}

}  // namespace schatten::python
