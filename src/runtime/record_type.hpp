// Immutable results with named fields.
#pragma once

#include <array>
#include <string>

#include "runtime/gil.hpp"

namespace schatten::python {

/// A Python struct sequence type, which is the C API's named tuple. An instance costs as little as
/// a tuple to create and to read, several times less than an instance of a `py::class_`.
template <std::size_t kFieldCount>
class RecordType {
 public:
  /// All names must be string literals.
  template <class... Names>
  constexpr explicit RecordType(const char* name, Names... field_names)
      : name_(name), fields_{PyStructSequence_Field{field_names, nullptr}...} {}

  /// Creates the type as an attribute of `module`. Call it once, before `create_record`.
  void bind_type(py::module_& module) {
    const std::string qualified_name = module.attr("__name__").cast<std::string>() + "." + name_;
    PyStructSequence_Desc description{qualified_name.c_str(), nullptr, fields_.data(), kFieldCount};
    type_ = PyStructSequence_NewType(&description);
    if (!type_) throw py::error_already_set();
    module.attr(name_) = py::handle(reinterpret_cast<PyObject*>(type_));
  }

  /// Returns an instance with one value for each field. Rvalues are moved into Python objects.
  template <class... Values>
    requires(sizeof...(Values) == kFieldCount)
  py::object create_record(Values&&... values) const {
    auto record = py::reinterpret_steal<py::object>(PyStructSequence_New(type_));
    if (!record) throw py::error_already_set();
    Py_ssize_t index = 0;
    (set_field(record, index++, std::forward<Values>(values)), ...);
    return record;
  }

 private:
  template <class Value>
  static void set_field(py::handle record, Py_ssize_t index, Value&& value) {
    py::object object;
    if constexpr (std::is_base_of_v<py::object, std::remove_cvref_t<Value>>) {
      object = std::forward<Value>(value);
    } else {
      object = py::cast(std::forward<Value>(value));
    }
    if (!object) throw py::error_already_set();
    PyStructSequence_SetItem(record.ptr(), index, object.release().ptr());
  }

  const char* name_;
  std::array<PyStructSequence_Field, kFieldCount + 1> fields_;  // null-terminated
  PyTypeObject* type_ = nullptr;
};

template <class... Names>
RecordType(const char*, Names...) -> RecordType<sizeof...(Names)>;

}  // namespace schatten::python
